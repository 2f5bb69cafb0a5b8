# Source this file to run PostgreSQL, MariaDB, MySQL, Trino or PostgreSQL with pgvector on loopback, with its
# data under $scratch. The last three are looked for under $programs, where install_servers puts them.
# start_server NAME exports the variable that turns that server's tests on.

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# No database server runs as root.
unprivileged=()
if [ "$(id -u)" = 0 ]; then
    unprivileged=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi

servers="$scratch/servers"
programs=${programs:-$scratch/programs}

install_servers() {
    local missing=()
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
    [ -x /usr/sbin/mariadbd ] || missing+=(mariadb-server)
    command -v java >/dev/null || missing+=(default-jre-headless)
    command -v cc >/dev/null || missing+=(gcc libc6-dev)
    command -v chromium >/dev/null || missing+=(chromium fonts-dejavu-core)
    if [ ${#missing[@]} -gt 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    fi
    micromamba create --yes --quiet --prefix "$programs/mysql" --channel conda-forge 'mysql-server=8.*'
    micromamba create --yes --quiet --prefix "$programs/trino" --channel conda-forge trino-server
    micromamba create --yes --quiet --prefix "$programs/pgvector" --channel conda-forge postgresql pgvector
}

stop_server() {
    local pid file="$servers/$1.pid"
    [ ! -f "$servers/$1/postmaster.pid" ] || file="$servers/$1/postmaster.pid"
    [ -f "$file" ] || return 0
    pid=$(head -n 1 "$file")
    if kill "$pid" 2>/dev/null; then
        timeout 60 tail --pid="$pid" -s 0.2 -f /dev/null || kill -9 "$pid"
    fi
    rm -f "$file"
}

stop_servers() {
    local name
    for name in postgres pgvector mariadb mysql trino; do
        stop_server "$name"
    done
}

# serve_postgres NAME FOLDER_OF_PROGRAMS
serve_postgres() {
    local port
    port=$(free_port)
    echo "pcquery-secret" >"$servers/password"
    "${unprivileged[@]}" "$2/initdb" -D "$servers/$1" -U pcquery --pwfile="$servers/password" \
        -A scram-sha-256 -E UTF8 --locale=C.UTF-8 --locale-provider=icu --icu-locale=en --no-sync >/dev/null
    "${unprivileged[@]}" "$2/pg_ctl" -D "$servers/$1" -l "$servers/$1.log" -w start \
        -o "-c listen_addresses=127.0.0.1 -p $port -k '' -c fsync=off -c timezone=Asia/Tokyo" >/dev/null
    export "PCQUERY_TEST_${1^^}=postgresql://pcquery:pcquery-secret@127.0.0.1:$port/postgres"
}

start_postgres() { serve_postgres postgres "$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)"; }
start_pgvector() { serve_postgres pgvector "$programs/pgvector/bin"; }

# wait_for LOG COMMAND...
wait_for() {
    for _ in $(seq 360); do
        "${@:2}" &>/dev/null && return
        sleep 0.5
    done
    cat "$1" >&2
    return 1
}

# serve_mysql NAME SERVER [OPTION...]
serve_mysql() {
    local port
    port=$(free_port)
    cat >"$servers/init.sql" <<'SQL'
CREATE USER pcquery@'127.0.0.1' IDENTIFIED BY 'pcquery-secret';
GRANT ALL ON *.* TO pcquery@'127.0.0.1' WITH GRANT OPTION;
SQL
    "${unprivileged[@]}" "$2" --no-defaults --datadir="$servers/$1" --bind-address=127.0.0.1 --port="$port" \
        --socket="$servers/$1.sock" --pid-file="$servers/$1.pid" --init-file="$servers/init.sql" \
        --skip-name-resolve --character-set-server=utf8mb4 --default-time-zone=+09:00 \
        --innodb-flush-log-at-trx-commit=0 "${@:3}" >"$servers/$1.log" 2>&1 &
    wait_for "$servers/$1.log" grep -q 'mysqld: ready for connections\|mariadbd: ready for connections' "$servers/$1.log"
    export "PCQUERY_TEST_${1^^}=mysql://pcquery:pcquery-secret@127.0.0.1:$port/mysql"
}

start_mariadb() {
    "${unprivileged[@]}" mariadb-install-db --no-defaults --datadir="$servers/mariadb" --skip-test-db >/dev/null
    serve_mysql mariadb /usr/sbin/mariadbd
}

start_mysql() {
    local server="$programs/mysql/bin/mysqld"
    "${unprivileged[@]}" "$server" --no-defaults --datadir="$servers/mysql" --initialize-insecure 2>/dev/null
    serve_mysql mysql "$server" --mysqlx=OFF --skip-log-bin
}

# Of its plugins, only the tables in memory are loaded. The user "reader" may only read.
start_trino() {
    local port home="$programs/trino/opt/trino-server" here="$servers/trino"
    port=$(free_port)
    mkdir -p "$here/etc/catalog" "$here/plugin"
    ln -s "$home/plugin/memory" "$here/plugin/memory"
    echo "connector.name=memory" >"$here/etc/catalog/memory.properties"
    printf 'access-control.name=file\nsecurity.config-file=etc/rules.json\n' >"$here/etc/access-control.properties"
    echo '{"catalogs": [{"user": "reader", "allow": "read-only"}, {"allow": "all"}]}' >"$here/etc/rules.json"
    cat >"$here/etc/config.properties" <<PROPERTIES
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port=$port
discovery.uri=http://127.0.0.1:$port
task.concurrency=1
query.max-history=10
query.min-expire-age=20s
PROPERTIES
    # Its queries are so small that the JVM's optimising compiler would take longer than they do.
    (cd "$here" && exec "$programs/trino/bin/java" -Xmx2G -XX:+UseG1GC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m \
        -Djdk.attach.allowAttachSelf=true \
        -Dconfig=etc/config.properties -cp "$home/lib/*" io.trino.server.TrinoServer) >"$servers/trino.log" 2>&1 &
    echo $! >"$servers/trino.pid"
    wait_for "$servers/trino.log" grep -q 'SERVER STARTED' "$servers/trino.log"
    export PCQUERY_TEST_TRINO="http://127.0.0.1:$port"
}

start_server() {
    mkdir -p "$servers"
    if [ "$(id -u)" = 0 ]; then
        chmod a+x "$scratch"
        chown nobody "$servers"
    fi
    pushd "$servers" >/dev/null
    "start_$1"
    popd >/dev/null
}
