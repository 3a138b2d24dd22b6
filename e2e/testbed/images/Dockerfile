# Stand-ins for public images. Each keeps the public image's entry point, ports, volumes and paths,
# and loses the programs of the others, so that nothing comes to rely on them.

FROM testbed-rootfs AS base
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY keep-only.sh /

FROM base AS debian
RUN sh /keep-only.sh curl
CMD ["bash"]

FROM base AS python
ENV LANG=C.UTF-8
RUN sh /keep-only.sh python && ln -s /usr/bin/python3 /usr/local/bin/python
CMD ["python3"]

FROM base AS nginx
RUN sh /keep-only.sh nginx curl && rm -r /etc/nginx/sites-*
COPY nginx.conf /etc/nginx/nginx.conf
COPY nginx-default.conf /etc/nginx/conf.d/default.conf
EXPOSE 80
STOPSIGNAL SIGQUIT
CMD ["nginx", "-g", "daemon off;"]

FROM base AS redis
RUN sh /keep-only.sh redis && install -d -o redis -g redis /data
COPY redis-entrypoint.sh /usr/local/bin/docker-entrypoint.sh
VOLUME /data
WORKDIR /data
EXPOSE 6379
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["redis-server"]

FROM base AS postgres
ENV LANG=C.UTF-8 PGDATA=/var/lib/postgresql/data
RUN sh /keep-only.sh postgres \
 && ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/ \
 && install -d -m 1777 -o postgres -g postgres "$PGDATA" \
 && install -d -m 3777 -o postgres -g postgres /run/postgresql \
 && mkdir /docker-entrypoint-initdb.d
COPY postgres-entrypoint.sh /usr/local/bin/docker-entrypoint.sh
VOLUME /var/lib/postgresql/data
EXPOSE 5432
STOPSIGNAL SIGINT
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["postgres"]
