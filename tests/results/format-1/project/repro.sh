case $1 in
  fail) echo "error: $2 is too much" >&2; exit 1 ;;
  crash) kill -SEGV $$ ;;
  timeout) sleep 60 ;;
esac
