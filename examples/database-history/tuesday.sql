UPDATE products SET price = 19.90 WHERE sku = 'A1';
DELETE FROM products WHERE sku = 'C3';
INSERT INTO stock VALUES ('B2', 'south', 4);
