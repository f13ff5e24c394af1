#!/bin/sh
# Stands in for the program that git signs with, and says how to go on when it cannot.
"${0##*/.gitconfig-}" "$@" && exit
status=$?
case " $* " in
*" -bsau "* | *" -Y sign "*)
  echo "ic-gateway: your signing keys are outside the sandbox. To sign here, set gpg.format=ssh and user.signingKey" \
    "in your global git config, add that key to your SSH agent, and pass --ssh-agent. Or commit with --no-gpg-sign," \
    "and sign afterwards with: git rebase --force-rebase --gpg-sign BASE" >&2
  ;;
esac
exit $status
