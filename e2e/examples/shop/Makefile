# The same tests without cuebox.
e2e:
	docker compose up --build --detach
	until curl -fsS http://localhost:8080/health; do sleep 1; done
	pytest tests
	docker compose down --volumes
