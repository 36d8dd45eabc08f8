# Stops the throwaway servers in the folder $1, whose cluster_name is $2, and removes all that they have made.
# It waits for its input to end, which happens even if prefetchsim is killed.
trap '' INT
read -r _

# The postmasters, initdb and psql are in this process group.
kill -s INT 0

# The brackets in each pattern keep grep from finding itself.
processes() { grep -lszx -e "$1" /proc/[0-9]*/cmdline | cut -d / -f 3; }

# A postmaster's children have groups of their own, and one that is stuck heeds no other signal. A postmaster that has
# lost its children cleans up and exits by itself, so it gets two seconds for that.
for try in $(seq 200); do
    children=$(processes "[p]ostgres: $2: .*")
    postmasters=$(processes "[c]luster_name=$2")
    [ -n "$children$postmasters" ] || break
    kill -s KILL $children
    [ "$try" -lt 40 ] || kill -s KILL $postmasters
    sleep 0.05
done

# A postmaster that was killed has left its lock file, whose seventh line ends with the id of its shared memory.
for lock in "$1"/*/postmaster.pid; do
    ipcrm -m "$(sed -n '7s/.* //p' "$lock")"
done

rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
