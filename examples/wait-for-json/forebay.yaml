lake: lake
feeds:
  readings:
    source: inbox/readings_{date}.json
    wait: {timeout: 1s, sleep: 250ms, min_size: 10}  # in production, hours
    fallback:
      - mirror/readings_{date}.json
    format: {records: data.readings}
    columns:
      station: string
      sensor_id: integer
      sensor_place: string
      celsius: decimal(4,1)
