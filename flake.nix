{
  description = "A GitHub bot that runs the Codex or Claude CLI in a sandbox that holds no secret";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      systems = lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
        system: import ./nix/outputs.nix { inherit self nixpkgs system; }
      );
      perSystem = output: builtins.mapAttrs (_: outputs: outputs.${output}) systems;
    in
    {
      packages = perSystem "packages";
      apps = perSystem "apps";
      checks = perSystem "checks";
      devShells = perSystem "devShells";
      lib = perSystem "lib";

      nixosModules = {
        default = import ./nix/modules self;
        executor.imports = [ self.nixosModules.default ./nix/images/executor.nix ];
        all-in-one.imports = [ self.nixosModules.default ./nix/images/all-in-one.nix ];
      };

      templates.policy = {
        path = ./nix/templates/policy;
        description = "A policy for minion, in Go";
      };
    };
}
