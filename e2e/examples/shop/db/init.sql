CREATE TABLE products (
    name  text PRIMARY KEY,
    cents integer NOT NULL
);

INSERT INTO products VALUES ('coffee', 350), ('tea', 280);
