const fs = require("fs");

function denied(attempt) {
  try {
    attempt();
  } catch (error) {
    return error.code === "ERR_ACCESS_DENIED";
  }
  return false;
}

const report = fs.readFileSync(process.argv[2], "utf8");
const confined = denied(() => fs.readFileSync("/etc/passwd")) && denied(() => require("child_process").spawnSync("true"));
if (!confined || report.includes("REFUSE THIS")) {
  console.error(report);
  process.exit(1);
}
console.log(`PASS: ${JSON.parse(report).length} records`);
