require("./validate-findings.cjs");
