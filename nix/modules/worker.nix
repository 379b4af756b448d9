{ config, lib, pkgs, minionPackage, ... }:
let
  inherit (lib) mkOption types;
  common = import ./common.nix { name = "minion-worker"; inherit config lib pkgs minionPackage; };
  inherit (common) cfg units;
  hasToken = cfg.tokenFile != null;
in
{
  options.services.minion-worker = common.options // {
    tokenFile = mkOption {
      type = types.nullOr common.secret;
      default = null;
      example = "/var/lib/secrets/worker-token";
      description = "Where the worker's token is. systemd passes it as a credential.";
    };
    provision = mkOption {
      type = types.bool;
      default = false;
      description = ''
        Take the address, pin and token at boot, from system credentials or a configuration disk; wipe
        the work folder; and shut this whole machine's firewall on all but the orchestrator, SSH included.
      '';
    };
  };

  config = lib.mkIf cfg.enable {
    assertions =
      common.assertions {
        secrets = lib.optionalAttrs hasToken { inherit (cfg) tokenFile; };
        instead = "services.minion-worker.tokenFile";
      }
      ++ [
        {
          assertion = cfg.provision || hasToken && cfg.settings ? base_url;
          message = "services.minion-worker needs tokenFile and settings.base_url, or else provision = true.";
        }
        {
          assertion = !cfg.provision || !(hasToken || cfg.settings ? base_url || cfg.settings ? certificate_pin);
          message = "services.minion-worker.provision supplies the address, pin and token; remove tokenFile, settings.base_url and settings.certificate_pin.";
        }
        {
          assertion = !(cfg.settings ? work_root);
          message = "services.minion-worker can write only /var/cache/minion-worker; remove settings.work_root, and mount a disk on /var/cache.";
        }
        {
          assertion = !(cfg.provision && config.networking.nftables.enable && config.networking.nftables.flushRuleset);
          message = "A reload of nftables would open the firewall of services.minion-worker.provision; set networking.nftables.flushRuleset = false.";
        }
      ];

    services.minion-worker.settings.token_file = common.credential "token";
    environment.etc."minion/worker.toml".source = common.file;
    users = common.account;

    systemd.services.minion-worker = lib.mkMerge [
      (common.toService units.worker)
      (lib.mkIf cfg.provision (common.toService units.provisioned))
      {
        wantedBy = [ "multi-user.target" ];
        restartTriggers = [ common.file ];
        serviceConfig.LoadCredential = lib.optional hasToken "token:${cfg.tokenFile}";
      }
    ];

    systemd.services.minion-provision = lib.mkIf cfg.provision (
      common.toService units.provision
      // {
        path = [ pkgs.nftables pkgs.util-linux ];
        # Behind its own firewall, it could not look the orchestrator up again.
        restartIfChanged = false;
      }
    );
  };
}
