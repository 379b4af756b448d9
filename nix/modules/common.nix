# What services.minion and services.minion-worker share. name is either of those.
{ name, config, lib, pkgs, minionPackage }:
let
  inherit (lib) mkOption types;
  cfg = config.services.${name};
  toml = pkgs.formats.toml { };
  package = cfg.package.override (given: { extraPackages = (given.extraPackages or [ ]) ++ cfg.extraPackages; });

  secretKeys = [ "token" "api_key" "secret" "client_secret" "metrics_token" ];

  # The keys that hold a secret itself. What is below sandbox.env, or is a policy's settings, is the operator's own.
  inlineSecrets =
    path: value:
    if builtins.isList value then
      lib.concatMap (inlineSecrets path) value
    else if lib.isDerivation value || builtins.elem path [ [ "sandbox" "env" ] [ "policies" "settings" ] [ "commands" ] ] then
      [ ]
    else if builtins.isAttrs value then
      lib.concatLists (lib.mapAttrsToList (key: inlineSecrets (path ++ [ key ])) value)
    else
      lib.optional (
        builtins.elem (lib.last path) secretKeys
        || builtins.elem (lib.last path) (map (key: "${key}_file") (secretKeys ++ [ "tls_key" ])) && (builtins.isPath value || inStore value)
      ) (lib.concatStringsSep "." path);
  inStore = value: lib.hasPrefix "${builtins.storeDir}/" (toString value);
in
{
  inherit cfg package secretKeys;

  units = import ../units.nix {
    minion = "${package}/bin/minion";
    kill = "${pkgs.coreutils}/bin/kill";
    rm = "${pkgs.coreutils}/bin/rm";
  };

  file = toml.generate "${name}.toml" cfg.settings;

  # A string, since Nix would copy a path into the store.
  secret = types.strMatching "[^[:space:]%]+" // {
    description = "string with the absolute path of a file, or the name of a system credential";
  };

  credential = id: "/run/credentials/${name}.service/${id}";

  toService = unit: {
    description = lib.mkIf (unit.Unit ? Description) unit.Unit.Description;
    wants = unit.Unit.Wants or [ ];
    requires = unit.Unit.Requires or [ ];
    after = unit.Unit.After;
    serviceConfig = unit.Service;
    environment.SSL_CERT_FILE = lib.mkDefault "/etc/ssl/certs/ca-certificates.crt";
  };

  options = {
    enable = lib.mkEnableOption name;
    package = mkOption {
      type = types.package;
      default = minionPackage;
      defaultText = lib.literalExpression "minion.packages.\${system}.minion";
      description = "The appliance: the flake's `minion` or `minion-free`.";
    };
    extraPackages = mkOption {
      type = types.listOf types.package;
      default = [ ];
      example = lib.literalExpression "[ pkgs.go pkgs.gnumake ]";
      description = "Further programs for the sandbox, which sees their closure too.";
    };
    settings = mkOption {
      inherit (toml) type;
      default = { };
      description = "The configuration file. It is in the store, where every user can read it.";
    };
  };

  # secrets gives each secret's source by its option, and instead names the option to use.
  assertions =
    { secrets, instead }:
    map (key: {
      assertion = false;
      message = "services.${name}.settings.${key} would put a secret in the Nix store; use ${instead}.";
    }) (inlineSecrets [ ] cfg.settings)
    ++ lib.mapAttrsToList (option: source: {
      assertion = !inStore source && (lib.hasPrefix "/" source || !lib.hasInfix "/" source);
      message = "services.${name}.${option} must be an absolute path outside the Nix store, or the name of a system credential.";
    }) secrets
    ++ [
      {
        assertion = config.security.allowUserNamespaces;
        message = "services.${name} needs user namespaces for its sandbox; set security.allowUserNamespaces = true.";
      }
    ];

  account = {
    groups.${name} = { };
    users.${name} = {
      isSystemUser = true;
      group = name;
    };
  };
}
