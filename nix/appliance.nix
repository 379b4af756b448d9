# The engine with every program that it needs. Sandboxes see the closure of
# these programs, and nothing else of the store or the host.
{
  lib, buildEnv, closureInfo, runCommand, writeShellScriptBin,
  bashInteractive, bubblewrap, cacert, claude-code, codex, coreutils, diffutils, findutils,
  gawk, gitMinimal, gnugrep, gnused, gnutar, gzip, nodejs, ripgrep, socat,
  engine,
  withClaude ? true,
  # For the sandbox, such as the compilers of your checks.
  extraPackages ? [ ],
}:
let
  programs = buildEnv {
    name = "minion-programs";
    # Of two programs with one name, the earlier stays.
    ignoreCollisions = true;
    pathsToLink = [ "/bin" ];
    paths =
      extraPackages
      ++ [ bashInteractive coreutils diffutils findutils gawk gnugrep gnused gnutar gzip ripgrep ]
      ++ [ bubblewrap codex gitMinimal nodejs socat ]
      ++ lib.optional withClaude claude-code;
  };

  tools = runCommand "minion-tools" { } ''
    mkdir $out
    ln -s ${programs}/bin $out/bin
    cp ${closureInfo { rootPaths = [ programs ]; }}/store-paths $out/closure
  '';
in
writeShellScriptBin "minion" ''
  export MINION_TOOLS=${tools}
  # The rest of PATH is for what you name, such as a fleet's command.
  export PATH=${programs}/bin''${PATH:+:$PATH}
  export SSL_CERT_FILE=''${SSL_CERT_FILE:-${cacert}/etc/ssl/certs/ca-bundle.crt}
  export NIX_SSL_CERT_FILE=$SSL_CERT_FILE
  exec ${engine}/bin/minion "$@"
''
