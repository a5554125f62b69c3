"""Django OAuth Toolkit as an OpenID Connect provider. Given a redirect address, it prints its port.

The header `X-Person` stands in for its login page: a name, and the claims that it is to make.
"""

import json
import sys
from importlib import import_module
from wsgiref.simple_server import make_server

import django
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.conf import settings

CLAIMS = {}


def as_the_person(respond):
    from django.contrib.auth.models import User

    def middleware(request):
        if person := request.headers.get("X-Person"):
            name, CLAIMS[name] = json.loads(person)
            request.user = User.objects.get_or_create(username=name)[0]
        return respond(request)

    return middleware


key = rsa.generate_private_key(65537, 2048).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)
settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF="__main__",
    MIDDLEWARE=["__main__.as_the_person"],
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
    MIGRATION_MODULES={"auth": None, "contenttypes": None, "oauth2_provider": None},
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": key.decode(),
        "PKCE_REQUIRED": True,
        "OAUTH2_VALIDATOR_CLASS": "__main__.Validator",
        "SCOPES": dict.fromkeys(["openid", "email", "profile"], ""),
    },
)
django.setup()


class Validator(import_module("oauth2_provider.oauth2_validators").OAuth2Validator):
    def get_additional_claims(self, request):
        return CLAIMS[request.user.username]


if __name__ == "__main__":
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.urls import include, path
    from oauth2_provider.models import Application

    urlpatterns = [path("o/", include("oauth2_provider.urls"))]
    call_command("migrate", run_syncdb=True, verbosity=0)
    Application.objects.create(
        client_id="steelyard",
        client_secret="shared-with-the-provider",
        hash_client_secret=False,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        redirect_uris=sys.argv[1],
        skip_authorization=True,
    )
    server = make_server("127.0.0.1", 0, get_wsgi_application())
    print(server.server_port, flush=True)
    server.serve_forever()
