version: 1
allow: write
audit: logs/audit.jsonl
watch: 60
timeout: ${API_TIMEOUT:-10}
retries: 1
max_result_chars: 8000
services:
  notes:
    source: notes.json
    base_url: ${API_URL}
    auth: ${API_TOKEN}
    headers: {X-Team: 7}
    exclude: [saveNote]
    concurrency: 4
    rate_limit: 100/s
    rules:
      getNote:
        cache: 30
        aliases:
          id: {第一: "1"}
  basic:
    source: notes.json
    base_url: ${API_URL}
    auth: [ann, 1234]
    include: GET *
  oauth:
    source: notes.json
    base_url: ${API_URL}
    auth:
      client_id: app
      client_secret: ${API_TOKEN}
      token_url: ${API_URL}/token
      scopes: [read]
