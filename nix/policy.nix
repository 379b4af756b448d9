# buildPolicy compiles a policy in Go, runs its cases, and leaves $out/NAME.wasm.
{ runCommand, go_1_26, engine }:
{ name, src }:
runCommand "minion-policy-${name}" { nativeBuildInputs = [ go_1_26 engine ]; inherit src; file = "${name}.wasm"; } ''
  export HOME=$TMPDIR GOPROXY=off GOTOOLCHAIN=local
  cp -r --no-preserve=mode "$src" project
  cd project
  ${import ./policy-sdk.nix}
  if [ -e cases.toml ]; then minion policy test .; fi
  minion policy build .
  install -D -m 444 policy.wasm "$out/$file"
''
