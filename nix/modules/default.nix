self:
{ pkgs, ... }:
{
  # So that it can be imported along two paths.
  key = "minion";
  imports = [ ./service.nix ./worker.nix ];
  _module.args.minionPackage = self.packages.${pkgs.stdenv.hostPlatform.system}.minion;
}
