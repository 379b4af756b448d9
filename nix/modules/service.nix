{ config, lib, pkgs, minionPackage, ... }:
let
  inherit (lib) mkOption types;
  common = import ./common.nix { name = "minion"; inherit config lib pkgs minionPackage; };
  inherit (common) cfg units;

  stateDir = "/var/lib/minion";
  inStateDir = path: lib.hasPrefix "${stateDir}/" "${toString path}/";
  timed = cfg.interval != null;

  secrets = lib.concatMapAttrs (section: lib.mapAttrs' (key: lib.nameValuePair "${section}.${key}")) cfg.secrets;
  secretFiles = map (id: lib.setAttrByPath (lib.splitString "." "${id}_file") (common.credential id)) (builtins.attrNames secrets);
  credentialKeys = common.secretKeys ++ [ "tls_key" "tls_cert" ];
in
{
  options.services.minion = common.options // {
    secrets = mkOption {
      type = types.attrsOf (types.attrsOf common.secret);
      default = { };
      example = {
        github.token = "/var/lib/secrets/github-token";
        codex.api_key = "/var/lib/secrets/openai-key";
        "admin.github_oauth".client_secret = "/var/lib/secrets/oauth-secret";
      };
      description = "Where each secret is. systemd passes it as a credential, and its `_file` key is set.";
    };
    interval = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "5min";
      description = "If set, a timer runs `minion once` with this pause, in place of `minion serve`.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions =
      common.assertions {
        secrets = lib.mapAttrs' (key: lib.nameValuePair "secrets.${key}") secrets;
        instead = "services.minion.secrets, or for a worker `minion worker token`";
      }
      ++ [
        {
          assertion = cfg.settings ? bot_login;
          message = "services.minion.settings.bot_login is missing; set it to the bot's account.";
        }
        {
          assertion = cfg.settings ? github.token_file;
          message = "services.minion.secrets.github.token is missing; set it to the path of the bot's token.";
        }
        {
          assertion = lib.all (id: builtins.elem (lib.last (lib.splitString "." id)) credentialKeys) (builtins.attrNames secrets);
          message = "The keys in services.minion.secrets are ${lib.concatStringsSep ", " credentialKeys}, with no _file.";
        }
        {
          assertion = inStateDir cfg.settings.state_dir && inStateDir (cfg.settings.work_root or stateDir);
          message = "services.minion can write only ${stateDir}; keep settings.state_dir and work_root there, and mount a disk on it.";
        }
        {
          assertion = !(timed && cfg.settings ? webhook.listen);
          message = "services.minion.interval runs single passes, which take no webhooks; remove it, or settings.webhook.";
        }
      ];

    services.minion.settings = lib.mkMerge (secretFiles ++ [ { state_dir = lib.mkDefault stateDir; } ]);

    # This is where `minion jobs list` looks.
    environment.etc."minion/minion.toml".source = common.file;
    environment.systemPackages = [ common.package ];
    users = common.account;

    systemd.services.minion = lib.mkMerge [
      (common.toService (if timed then units.pass else units.service))
      {
        wantedBy = lib.optional (!timed) "multi-user.target";
        restartTriggers = [ common.file ];
        restartIfChanged = !timed;
        serviceConfig.LoadCredential = lib.mapAttrsToList (id: source: "${id}:${source}") secrets;
      }
    ];

    systemd.timers.minion = lib.mkIf timed {
      wantedBy = [ "timers.target" ];
      timerConfig = {
        OnActiveSec = 0;
        OnUnitInactiveSec = cfg.interval;
      };
    };
  };
}
