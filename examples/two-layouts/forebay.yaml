lake: lake
feeds:
  payments:
    source: inbox/*
    columns:
      account: {type: string, required: true}
      paid_on: {type: date, formats: ["%d.%m.%Y"]}
      amount: decimal(12,2)
      reference: string
    layouts:
      - name: bank
        when: {header: [Account, Date, Amount, Reference]}
        map: {account: Account, paid_on: Date, amount: Amount, reference: Reference}
      - name: till
        when: {column_count: 3, first_cell: "^[0-9]{2}[.]"}
        format: {header: false, separator: ";", decimal: ","}
        map: {paid_on: 1, account: 2, amount: 3}
    publish:
      database: sqlite:///staging.db
      table: payments
      deliveries_table: files
