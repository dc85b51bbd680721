CREATE TABLE control (table_name TEXT, key_columns TEXT, enabled INTEGER);
INSERT INTO control VALUES ('products', 'sku', 1), ('stock', 'sku, store', 1), ('drafts', 'id', 0);

CREATE TABLE products (sku TEXT PRIMARY KEY, title TEXT, price DECIMAL(8,2));
INSERT INTO products VALUES ('A1', 'Kettle', 24.90), ('B2', 'Toaster', 31.00), ('C3', 'Whisk', 4.50);

CREATE TABLE stock (sku TEXT, store TEXT, units INTEGER, PRIMARY KEY (sku, store));
INSERT INTO stock VALUES ('A1', 'north', 5), ('A1', 'south', 2), ('B2', 'north', 9);
