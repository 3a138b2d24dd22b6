full_name() { echo "shop-$1"; }
