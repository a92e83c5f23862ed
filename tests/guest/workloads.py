"""Debian's own programs at real work, each for about a second under emulation."""
from guest.machine import Guest
from harness import Stacks

PREPARE = "head -c 700000 /usr/bin/python3.11 >/tmp/input"
PROGRAMS = {
    "python3": "python3 -c 'import json, re; [re.findall(r\"[0-9]+\", json.dumps({str(n): [n * 1.5]"
               " for n in range(300)})) for _ in range(40)]'",
    "sqlite3": "sqlite3 :memory: 'create table t as with recursive n(i) as (select 1 union all"
               " select i + 1 from n limit 12000) select i, hex(randomblob(8)) h from n;"
               " create index x on t(h); select count(distinct substr(h, 1, 3)) from t'",
    "lua5.4": "lua5.4 -e 'local t = {} for i = 1, 20000 do t[i] = (\"%x\"):format(i * 7919 % 10007)"
              " end table.sort(t, function(a, b) return a < b end)'",
    "xz": "xz -2 -c /tmp/input",
    "bzip2": "bzip2 -c /tmp/input",
    "jq": "jq -n '[range(8000) | {a: (. % 97), b: tostring}] | group_by(.a) | map(length) | add'",
}


def record(guest: Guest, command: str, options: str = "", prefix: str = "") -> Stacks:
    """`prefix` comes before profctl, to run it in the second root or as another user."""
    return Stacks.from_folded(guest.run(f"""
        rm -f /share/profile.folded
        {prefix} env -i PATH=$PATH profctl record -o /share/profile.folded {options} \\
            -- {command} >/dev/null
        cat /share/profile.folded""").stdout)
