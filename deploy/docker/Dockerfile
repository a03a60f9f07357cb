# Build it in your project's folder, which has package.json, package-lock.json, this package's tarball and server.js.
FROM node:24-slim

WORKDIR /opt/s3cfs
COPY package.json package-lock.json *.tgz ./
RUN npm ci --omit=dev && mkdir /var/lib/s3cfs && chown 1000:1000 /var/lib/s3cfs
COPY server.js ./

# The cache and the checkouts. But for this folder and /tmp, the container can be read-only.
ENV XDG_CACHE_HOME=/var/lib/s3cfs/cache XDG_DATA_HOME=/var/lib/s3cfs/data
VOLUME /var/lib/s3cfs

USER 1000:1000
EXPOSE 8080
# Not `npm start`: the server must get SIGTERM itself, to release its leases.
CMD ["node", "server.js"]
