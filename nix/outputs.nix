# The flake's outputs for one system.
{ self, nixpkgs, system }:
let
  inherit (nixpkgs) lib;
  pkgs = import nixpkgs {
    inherit system;
    config.allowUnfreePredicate = package: lib.getName package == "claude-code";
  };

  engine = pkgs.callPackage ./engine.nix { version = "0-${self.shortRev or "dirty"}"; };
  minion = pkgs.callPackage ./appliance.nix { inherit engine; };
  minion-free = minion.override { withClaude = false; };
  buildPolicy = pkgs.callPackage ./policy.nix { inherit engine; };

  buildImages =
    modules:
    let
      nixos = lib.nixosSystem { modules = modules ++ [ { nixpkgs.hostPlatform = system; } ]; };
    in
    {
      raw = nixos.config.system.build.images.raw-efi;
      qcow2 = nixos.config.system.build.images.qemu-efi;
    };
  executor = buildImages [ self.nixosModules.executor ];

  # Without a verb, `nix run` makes one pass.
  app = package: {
    type = "app";
    program = toString (
      pkgs.writeShellScript "minion-run" ''
        case "$#:''${1-}" in
          0: | 1:--config=* | 2:--config) set -- once "$@" ;;
        esac
        exec ${package}/bin/minion "$@"
      ''
    );
  };
in
{
  packages = {
    default = minion;
    inherit engine minion minion-free;
    executor-raw = executor.raw;
    executor-qcow2 = executor.qcow2;
    worker-oci = pkgs.callPackage ./images/oci.nix { inherit minion; };
  };

  apps = {
    default = app minion;
    minion-free = app minion-free;
  };

  checks = {
    review = pkgs.testers.runNixOSTest (import ./review-test.nix self);
    policy = buildPolicy { name = "template"; src = ./templates/policy; };
    all-in-one = (buildImages [ self.nixosModules.all-in-one ./images/example.nix ]).qcow2;
  };

  devShells = {
    default = pkgs.mkShell {
      packages = with pkgs; [
        go_1_26 gopls gnumake git nodejs bubblewrap socat cmark-gfm wabt perl util-linux statix deadnix
      ];
    };
    policy = pkgs.mkShell {
      packages = [ pkgs.go_1_26 engine ];
      shellHook = import ./policy-sdk.nix;
    };
  };

  lib = { inherit buildImages buildPolicy; };
}
