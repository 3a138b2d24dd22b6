services:
  cache:
    image: redis:7
    command: [redis-server, --maxmemory-policy, "${POLICY}", --appendonly, "${APPENDONLY}"]
    ports: ["6379:6379"]
