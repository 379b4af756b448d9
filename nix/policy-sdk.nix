# Shell lines that give a Go policy the SDK of this minion, unless it has its own.
''
  if [ -e go.mod ] && [ ! -e sdk ]; then
    fresh=$(mktemp -d)
    minion policy new "$fresh" >/dev/null
    cp -r "$fresh/sdk" sdk
    rm -r "$fresh"
  fi
''
