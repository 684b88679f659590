mkdir -p "$APT_CACHE"/{lists,archives}/partial
printf %s "$APT_LOGINS" > "$TMPDIR/auth.conf"
mkdir "$TMPDIR/sources"
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
  if [ -f "$file" ]; then sed -E "$APT_MIRRORS" "$file" > "$TMPDIR/sources/${file##*/}"; fi
done
apt-get() {
  [[ $1 = update && $APT_LISTS_ARE_FRESH ]] && compgen -G "$APT_CACHE/lists/*Packages*" >/dev/null && return
  command apt-get -o Dir::State::lists="$APT_CACHE/lists" -o Dir::Cache::archives="$APT_CACHE/archives" \
    -o Dir::Cache::pkgcache="$APT_CACHE/pkgcache.bin" -o Dir::Cache::srcpkgcache="$APT_CACHE/srcpkgcache.bin" \
    -o Dir::Etc::sourcelist=/dev/null -o Dir::Etc::sourceparts="$TMPDIR/sources" \
    -o Dir::Etc::netrc="$TMPDIR/auth.conf" -o Acquire::https::CaInfo="$SSL_CERT_FILE" -o Acquire::Languages=none \
    -o APT::Update::Error-Mode=any -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0 \
    -o Dpkg::Options::=--force-unsafe-io ${APT_ARCHIVED:+-o Acquire::Check-Valid-Until=false} "$@"
}
