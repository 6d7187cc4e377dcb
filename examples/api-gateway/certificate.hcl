# The files are on the gateway, which takes new ones as soon as they are a pair.
Kind        = "file-system-certificate"
Name        = "shop"
Certificate = "/etc/legation/shop.crt"
PrivateKey  = "/etc/legation/shop.key"
