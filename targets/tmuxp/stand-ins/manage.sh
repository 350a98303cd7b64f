#!/bin/sh
# Copied as manage.py. It serves nothing, and tells what its pane gave it.
echo "settings $DJANGO_SETTINGS_MODULE, port $SERVER_PORT"
echo "virtualenv ${VIRTUAL_ENV##*/}"
