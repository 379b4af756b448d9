// The stand-in asks only for an array. minion's own validation does the rest.
process.exit(Array.isArray(JSON.parse(require("fs").readFileSync(process.argv[2]))) ? 0 : 1);
