CREATE TABLE invoices (invoice INTEGER, customer TEXT, issued DATE, amount DECIMAL(12,2));
INSERT INTO invoices VALUES
  (1001, 'Alder Bakery', '2026-01-05', 120.5),
  (1002, 'Birch Books', '2026-01-05', 90),
  (1004, 'Elm Dairy', '2026-01-07', 15.25),
  (1006, 'Larch Books', '2026-01-08', 42);
