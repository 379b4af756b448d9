# Builders that call the host's programs, and packages that are copies of them.
# The test writes host.json. Every argument list is closed, so that a misspelt name is an error.
{ system, config }:
let
  host = builtins.fromJSON (builtins.readFile ./host.json);
  words = builtins.concatStringsSep " ";

  runCommand =
    name: attributes: script:
    derivation (
      {
        inherit name system script;
        inherit (host) GOCACHE;
        builder = "/bin/bash";
        args = [ "-euc" ''eval "$script"'' ];
        PATH = builtins.concatStringsSep ":" (
          map (input: "${input}/bin") (attributes.nativeBuildInputs or [ ]) ++ [ "/usr/bin" "/bin" ]
        );
      }
      // attributes
    );

  copies = name: programs: runCommand name { } ''
    mkdir -p $out/bin
    for program in ${words programs}; do cp "$(type -P $program)" $out/bin; done
  '';
  # nixpkgs wraps both CLIs too.
  wrapper = name: program: pkgs.writeShellScriptBin name ''exec ${program} "$@"'';
  writeScript = name: file: text:
    runCommand name { text = "#!${pkgs.bashInteractive}/bin/bash\n${text}"; } ''
      mkdir -p "$(dirname ${file})"
      echo "$text" >${file}
      chmod +x ${file}
    '';

  pkgs = {
    inherit runCommand;
    lib = import ./lib.nix;

    callPackage =
      file: given:
      let
        f = import file;
        made = f (builtins.intersectAttrs (builtins.functionArgs f) pkgs // given);
      in
      if builtins.isAttrs made then made // { override = more: pkgs.callPackage file (given // more); } else made;

    writeShellScript = name: writeScript name "$out";
    writeShellScriptBin = name: writeScript name "$out/bin/${name}";

    buildEnv = { name, paths, pathsToLink, ignoreCollisions }:
      assert pathsToLink == [ "/bin" ] && ignoreCollisions;
      runCommand name { inherit paths; } ''
        mkdir -p $out/bin
        for path in $paths; do cp -sn $path/bin/* $out/bin; done
      '';

    # The copies need the host's libraries, so those stand in for glibc.
    closureInfo = { rootPaths }:
      runCommand "closure-info" { exportReferencesGraph = [ "graph" (builtins.head rootPaths) ]; } ''
        mkdir $out
        { grep ^/ graph | sort -u; printf '%s\n' ${words host.libraries}; } >$out/store-paths
      '';

    buildGo126Module =
      { pname, version, src, vendorHash, subPackages, env, ldflags, doCheck, meta }:
      assert !doCheck;
      let
        unpack = "export HOME=$TMPDIR GOTOOLCHAIN=local; cp -r --no-preserve=mode ${src} source; cd source";
        nativeBuildInputs = [ pkgs.go_1_26 ];
        vendor = runCommand "${pname}-go-modules" {
          inherit nativeBuildInputs;
          inherit (host) GOMODCACHE;
          GOPROXY = "off";
          outputHashMode = "recursive";
          outputHash = vendorHash;
        } "${unpack}; go mod vendor -o $out";
      in
      runCommand "${pname}-${version}" (env // { inherit nativeBuildInputs ldflags; }) ''
        ${unpack}
        cp -r --no-preserve=mode ${vendor} vendor
        GOBIN=$out/bin go install -mod=vendor -trimpath -buildvcs=false -ldflags "$ldflags" ${words (map (p: "./${p}") subPackages)}
      ''
      // { inherit meta; };

    bashInteractive = copies "bash" [ "bash" "sh" ];
    coreutils = copies "coreutils" [ "$(dpkg -L coreutils | grep bin/ | grep -v '\\[')" ];
    diffutils = copies "diffutils" [ "diff" ];
    findutils = copies "findutils" [ "find" "xargs" ];
    gawk = copies "gawk" [ "awk" ];
    gnugrep = copies "gnugrep" [ "grep" ];
    gnused = copies "gnused" [ "sed" ];
    gnutar = copies "gnutar" [ "tar" ];
    gzip = copies "gzip" [ "gzip" ];
    gitMinimal = copies "git" [ "git" ];
    socat = copies "socat" [ "socat" ];
    hello = pkgs.writeShellScriptBin "hello" "echo Hello, world";
    nodejs = copies "nodejs" [ host.node ];
    ripgrep = copies "ripgrep" [ host.ripgrep ];
    bubblewrap = copies "bubblewrap" [ host.bubblewrap ];
    cacert = runCommand "cacert" { } "install -D /dev/null $out/etc/ssl/certs/ca-bundle.crt";
    go_1_26 = wrapper "go" host.go;
    codex = wrapper "codex" host.codex;
    claude-code =
      assert config.allowUnfreePredicate { pname = "claude-code"; } && !config.allowUnfreePredicate { pname = "other"; };
      wrapper "claude" host.claude;
  };
in
pkgs
