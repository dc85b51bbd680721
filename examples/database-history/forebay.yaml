lake: lake
defaults:
  source: {database: "sqlite:///shop.db"}
  mode: history
feeds_from:
  database: sqlite:///shop.db
  query: |
    SELECT table_name AS name, table_name AS "source.table", key_columns AS key
    FROM control WHERE enabled
