#!/usr/bin/env bash
# Run a command beside scratch PostgreSQL and MariaDB servers, which POSTGRES_URL and MARIADB_URL name.
# They listen only on 127.0.0.1, and are stopped and deleted however the command ends.
set -euo pipefail

# Debian keeps the servers' programs off a user's path.
PATH="$PATH:/usr/sbin:$(pg_config --bindir 2>/dev/null || true)"
for program in initdb postgres mariadb-install-db mariadbd; do
    command -v "$program" >/dev/null || {
        echo "$program is not installed. On Debian, run: apt-get install postgresql mariadb-server" >&2
        exit 1
    }
done

folder=$(mktemp -d)
servers=()
stop() {
    for pid in "${servers[@]}"; do kill "$pid" 2>/dev/null || true; done
    wait
    rm -rf "$folder"
}
trap stop EXIT
trap 'exit 130' INT TERM HUP

# Neither server runs as root.
as_owner=(env -C "$folder")
if [ "$(id -u)" = 0 ]; then
    chown nobody "$folder"
    as_owner+=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# Try a command for a minute, and then show the servers' log.
wait_for() {
    for _ in $(seq 300); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.2
    done
    cat "$folder/log" >&2
    exit 1
}

# Other users of the machine can reach the ports, so the servers ask for a password.
password=$(python3 -c 'import secrets; print(secrets.token_hex())')
echo "$password" >"$folder/password"
echo "CREATE DATABASE test;
CREATE USER test@'127.0.0.1' IDENTIFIED BY '$password';
GRANT ALL ON test.* TO test@'127.0.0.1';" >"$folder/users.sql"
chmod a+r "$folder/password" "$folder/users.sql"

port=$(free_port)
"${as_owner[@]}" initdb postgres --username test --auth scram-sha-256 --pwfile password \
    --encoding UTF8 --locale C.UTF-8 --no-sync >/dev/null
"${as_owner[@]}" postgres -D postgres -h 127.0.0.1 -p "$port" -k "$folder" -F >>"$folder/log" 2>&1 &
servers+=($!)
wait_for pg_isready -h 127.0.0.1 -p "$port"
export POSTGRES_URL="postgresql+psycopg://test:$password@127.0.0.1:$port/postgres"

port=$(free_port)
"${as_owner[@]}" mariadb-install-db --no-defaults --datadir="$folder/mariadb" --skip-test-db >/dev/null
"${as_owner[@]}" mariadbd --no-defaults --datadir="$folder/mariadb" --socket="$folder/socket" \
    --bind-address=127.0.0.1 --port="$port" --skip-name-resolve --init-file="$folder/users.sql" \
    --character-set-server=utf8mb4 >>"$folder/log" 2>&1 &
servers+=($!)
wait_for mariadb-admin --no-defaults --socket="$folder/socket" ping
export MARIADB_URL="mariadb+pymysql://test:$password@127.0.0.1:$port/test"

"$@"
