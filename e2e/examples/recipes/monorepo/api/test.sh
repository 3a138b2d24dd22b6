. ../libs/names.sh
test "$(full_name api)" = shop-api
