// Small functions, so that many samples fall in prologues: outer > middle > inner.
// usage: node --max-inlined-bytecode-size=0 calls.js MILLISECONDS
function inner(n) { return (n * 31 + 7) | 0; }
function middle(n) { return inner(n) ^ inner(n + 1); }
function outer(n) {
    for (let i = 0; i < 1000; i++) n = middle(n);
    return n;
}
for (let n = 0, end = Date.now() + Number(process.argv[2]); Date.now() < end;) n = outer(n);
