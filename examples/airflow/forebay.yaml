lake: lake
params: {region: north}
feeds:
  orders:
    source: inbox/${region}/orders_{date}.csv
    columns:
      id: integer
      amount: decimal(18,2)
    wait: {timeout: 2h, sleep: 60s}
