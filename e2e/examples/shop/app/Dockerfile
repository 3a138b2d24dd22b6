FROM python:3.11-slim
WORKDIR /app
COPY *.py ./
USER nobody
EXPOSE 8000
CMD ["python", "-u", "shop.py"]
