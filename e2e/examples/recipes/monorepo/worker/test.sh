. ../libs/names.sh
test "$(full_name worker)" = shop-worker
