CREATE TABLE IF NOT EXISTS orders (
    id       serial PRIMARY KEY,
    product  text NOT NULL REFERENCES products,
    quantity integer NOT NULL CHECK (quantity > 0)
);
