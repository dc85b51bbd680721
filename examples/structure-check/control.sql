CREATE TABLE schemas (feed TEXT PRIMARY KEY, structure TEXT);
INSERT INTO schemas VALUES ('by_database', '[
  {"name": "id", "type": "Int32"},
  {"name": "name", "type": "String"},
  {"name": "hired", "type": "DateTime"}
]');
