name: order_id
in: path
required: true
schema: {type: integer}
