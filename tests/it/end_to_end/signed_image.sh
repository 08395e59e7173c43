# Makes fw.swu in the current folder: a signed image whose install script fails $FAILURES times.
# The script adds a line to `runs` each time, and the image installs payload.bin as installed.bin.

openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem \
  -addext keyUsage=digitalSignature -addext extendedKeyUsage=emailProtection

# Large enough that the download cannot end before the installer has begun.
head -c 2M /dev/urandom > payload.bin

cat > check.sh <<END
#!/bin/sh
echo run >> "$PWD/runs"
test "\$(wc -l < "$PWD/runs")" -gt $FAILURES
END

cat > sw-description <<END
software = {
  version = "1.0";
  hardware-compatibility = ["1.0"];
  files = ({ filename = "payload.bin"; path = "$PWD/installed.bin";
             sha256 = "$(sha256sum payload.bin | cut -c-64)"; });
  scripts = ({ filename = "check.sh"; type = "preinstall";
               sha256 = "$(sha256sum check.sh | cut -c-64)"; });
};
END

openssl cms -sign -binary -nosmimecap -outform DER -signer cert.pem -inkey key.pem \
  -in sw-description -out sw-description.sig
printf '%s\n' sw-description sw-description.sig check.sh payload.bin | cpio -o -H crc > fw.swu
