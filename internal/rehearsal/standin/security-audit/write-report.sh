#!/bin/sh
# Writes a valid report, with one invented finding on the checkout's first plainly named text file.
set -eu
file=$(git grep -lI . | grep -E '^[A-Za-z][A-Za-z0-9_/.-]*[a-z]$' | head -1)
commit=$(git rev-parse HEAD)
cd /report
for name in architecture REPORT FINDINGS-DETAIL NEEDS-VALIDATION; do
	echo "A script wrote this." >$name.md
done
cat >run-metadata.json <<END
{"source_ref": "$commit", "profile": "standard", "execution_policy": "sandboxed-source-and-local-only", "run_status": "complete"}
END
place="\"file\": \"$file\", \"line\": 1, \"description\": \"The first line.\""
cat >findings.json <<END
[{"verdict": "needs_validation", "fingerprint": "example", "title": "An example finding",
  "description": "The model is scripted, so it has audited nothing. minion has checked that this line exists.",
  "trace": [{"kind": "sink", "scope": "file", $place}], "evidence": [{$place}],
  "claimed_root_cause": "None.", "blockers": ["No model has looked."], "validation_plan": {"local": "Run a real audit."}}]
END
labels='"surface": "a", "boundary": "b", "subsystem": "c", "attack_class": "d"'
read="\"agent_id\": \"script\", \"reviewed_paths\": [\"$file\"]"
cat >coverage-ledger.json <<END
[{"coverage_id": "a::b::c::d", "canonical_refs": {$labels}, $labels, "starting_paths": ["$file"],
  "ordinary_attack_class_block": null, "selected_companion_blocks": [], "excluded_blocks": [], "prior_status": "none",
  "attempts": [], "wave": 1, "status": "candidate", $read, "result_fingerprints": ["example"], "unresolved": [],
  "local_checks": [{$read, "invariant": "None.", "method": "source", "result": "Not read.", "artifact": null}]}]
END
ls
