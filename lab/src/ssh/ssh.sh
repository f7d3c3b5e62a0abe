#!/bin/sh
# With -F, ssh reads neither the user's configuration nor the machine's, and hands the option on to a jump's ssh.
exec '@FOLDER@/client' -F '@FOLDER@/config' "$@"
