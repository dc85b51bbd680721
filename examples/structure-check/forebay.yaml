lake: lake
defaults:
  source: inbox/staff_{date}.csv
feeds:
  by_control_file:
    contract: {like: contracts/staff.csv}
  by_schema_document:
    contract: {file: contracts/staff.json}
  by_database:
    contract:
      database: sqlite:///control.db
      query: SELECT structure FROM schemas WHERE feed = :feed
