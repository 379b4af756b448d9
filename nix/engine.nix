# The bare program, which finds Git and the CLIs as any other build of it does.
{ lib, buildGo126Module, version }:
let
  root = toString ../.;
  parts = [ "cmd" "engine" "internal" "policyhooks" "go.mod" "go.sum" ];
in
buildGo126Module {
  pname = "minion-engine";
  inherit version;

  src = builtins.path {
    name = "minion-source";
    path = ../.;
    filter = path: _: dirOf path != root || builtins.elem (baseNameOf path) parts;
  };
  # `make test-nix` prints the right one.
  vendorHash = "sha256-uQkYHuoxoQgoUO1+f4C/YLkPLeGjKb5Upxha3LPGJBI=";

  subPackages = [ "cmd/minion" ];
  # It is the first program in every sandbox, so it may need no library.
  env.CGO_ENABLED = "0";
  ldflags = [ "-s" "-w" "-X main.packagedVersion=${version}" ];
  # The tests install the CLIs from npm.
  doCheck = false;

  meta = {
    description = "GitHub bot that runs the Codex or Claude CLI in a sandbox";
    license = lib.licenses.mit;
    mainProgram = "minion";
    platforms = lib.platforms.linux;
  };
}
