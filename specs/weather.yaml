openapi: 3.1.0
info: {title: 天气, version: "1.0"}
servers:
  - url: http://127.0.0.1:8765/v1
paths:
  /weather:
    get:
      operationId: getWeather
      summary: 查询城市的天气。
      parameters:
        - {name: city, in: query, required: true, schema: {type: string}, example: 北京}
        - {name: unit, in: query, schema: {type: string, enum: [celsius, fahrenheit]}}
      responses:
        "200": {description: 当前天气}
