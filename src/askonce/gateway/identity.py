"""Which headers and cookies say who is calling, and which others keep requests apart."""

import fnmatch
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from askonce.config.settings import Settings
from askonce.engine.engine import Engine
from askonce.gateway.types import CONTROL_PREFIX, HOP_BY_HOP
from askonce.providers.registry import VENDORS

# Stored keys depend on this set. Any other header that holds a credential counts together with its name.
_KEY_HEADERS = {"authorization", "x-api-key"}
_VENDORS_KEY_HEADERS = {name for vendor in VENDORS.values() for name in vendor.key_headers}
_ACCOUNT_HEADERS = {name for vendor in VENDORS.values() for name in vendor.account_headers}
# Wider than the vendors' own, since compatible servers name their credentials as they please.
_CREDENTIAL = re.compile(r"auth|key|token|secret|^cookie$")
VERSION_HEADERS = tuple(dict.fromkeys(name for vendor in VENDORS.values() for name in vendor.version_headers))
# These say how a message travels, so a reply that varies by one of them still holds the same answer.
_TRANSPORT = (
    *HOP_BY_HOP,
    f"{CONTROL_PREFIX}*",
    *"""host content-type content-length content-encoding content-md5 content-digest accept accept-encoding
    accept-charset x-amzn-bedrock-accept x-amz-content-sha256 expect http2-settings proxy-connection cache-control
    pragma priority date x-amz-date access-control-request-* sec-fetch-* sec-ch-*
    sec-gpc dnt anthropic-dangerous-direct-browser-access""".split(),
)
# The way that a call took, tracing, retries, and the name and version of the program that made it.
_INCIDENTAL = tuple(
    """via forwarded x-forwarded-for x-forwarded-host x-forwarded-port x-forwarded-proto x-forwarded-scheme
    x-forwarded-server x-forwarded-ssl x-original-forwarded-for x-scheme x-real-ip true-client-ip cdn-loop cf-ray
    cf-visitor cf-connecting-ip x-amz-cf-id x-azure-ref x-request-start x-envoy-external-address x-envoy-internal
    x-allowed-locations x-envoy-peer-metadata* x-envoy-decorator-operation
    *traceparent tracestate *trace-id *span-id *request-id *correlation-id b3 x-b3-* x-trace sentry-*
    langsmith-* x-cloud-trace-context grpc-trace-bin x-datadog-* newrelic x-newrelic-* x-dynatrace x-instana-*
    ot-tracer-* sw8* request-context x-litellm-call-id
    *idempotency* *retry-count *attempt *attempt-count *timeout *timeout-ms amz-sdk-*
    *user-agent x-stainless-* x-goog-api-client *sdk-name *sdk-version *client-version http-referer x-title""".split()
)
# What CDNs, firewalls and load balancers give each client. Any other cookie may be the credential.
_ROUTING_COOKIES = tuple(
    """__cf_bm _cfuvid __cflb __cfruid __cfseq __cfduid __cfwaitingroom* cf_clearance cf_chl_* cf_ob_info
    cf_use_ob awsalb awsalbcors awsalbtg awsalbtgcors awsalbapp-* awselb awselbcors aws-waf-token gclb gcilb
    *affinity *affinitycors arraffinity* *sticky *stickiness sticky_session aslbsa* x-ms-routing-name tipmix
    ak_bmsc bm_sv bm_sz bm_mi _abck aka_a2 akaalb_* incap_ses_* visid_incap_* nlbi_* bigipserver*
    ingresscookie serverid srv_id route routeid acw_tc cdn_sec_tc aliyungf_tc hwwafses* __ddg* do-lb lb
    lbcookie lb_id lbsession gaesa x-mapping-* nsc_mc_* citrix_ns_id* ts01?????? sucuri_cloudproxy_* datadome
    _vcrcs""".split()
)
_SEPARATORS = re.compile(r"[-_. ]")


def caller_of(engine: Engine, identity: str) -> str:
    """The part of a principal that stands for these credentials."""
    if engine.mode.recording:
        return "recorded"  # no secret is involved, so a recording serves in any store it is copied to
    return "shared" if engine.settings.share_credentials else engine.keyed_hash(identity)


def credentials(headers: Mapping[str, str], settings: Settings | None = None) -> str:
    """Without the settings every cookie counts, as it did in version 1."""
    found, ignored = set(), settings.ignore_headers if settings else ()
    for name, value in headers.items():
        if _role(name, ignored) != "credential":
            continue
        if name in _KEY_HEADERS:  # one key, however it is sent
            found.add(value.removeprefix("Bearer "))
        elif name == "cookie" and settings:
            found.update(f"cookie: {kept}" for kept in _identifying_cookies(value, settings))
        else:
            found.add(f"{name}: {value}")
    return "\n".join(sorted(found))


def separating(headers: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """The headers that may change the answer, beside the credentials, the API's version and `key_headers`."""
    found = {
        name: value
        for name, value in headers.items()
        if _role(name, settings.ignore_headers) == "unknown"
        and name not in settings.key_headers
        and (name, value) != ("accept-language", "*")  # Node's fetch adds it to every request
    }
    for name in found.keys() & {"baggage", "correlation-context"}:  # tracers' members, and the application's own
        members, ignored = map(str.strip, found.pop(name).split(",")), _INCIDENTAL + settings.ignore_headers
        if own := sorted(each for each in members if each and not name_matches(each.partition("=")[0], ignored)):
            found[name] = ",".join(own)
    return found


def counts(name: str, settings: Settings) -> bool:
    return name in settings.key_headers or _role(name, settings.ignore_headers) not in ("none", "incidental")


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def misses_variant(name: str, settings: Settings) -> bool:
    """Whether the key cannot tell apart the replies that name this header in their Vary."""
    return name == "*" or (_role(name, settings.ignore_headers) == "incidental" and name not in settings.key_headers)


def _identifying_cookies(header: str, settings: Settings) -> list[str]:
    """The header without the cookies that only steer traffic, if anything is left of it."""
    cookies, ignored = re.split(r"; *|, ", header), _ROUTING_COOKIES + settings.ignore_cookies
    kept = [cookie for cookie in cookies if not name_matches(cookie.partition("=")[0], ignored)]
    if kept == cookies:
        return [header]
    return ["; ".join(kept)] if any(kept) else []


@lru_cache(maxsize=512)
def _role(header: str, ignored: tuple[str, ...]) -> Literal["credential", "version", "none", "incidental", "unknown"]:
    if header in _VENDORS_KEY_HEADERS:  # only share_credentials lets two API keys share
        return "credential"
    if header in VERSION_HEADERS:
        return "version"
    if name_matches(header, _TRANSPORT + ignored):
        return "none"
    if name_matches(header, _INCIDENTAL):
        return "incidental"
    return "credential" if header in _ACCOUNT_HEADERS or is_credential(header) else "unknown"


def name_matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Whatever the case and the separators, so that `trace_id` stands for `traceId` too."""
    return bool(_compiled(patterns).match(_SEPARATORS.sub("", name[:200]).lower()))


@lru_cache(maxsize=32)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(_SEPARATORS.sub("", each)) for each in patterns) or "(?!)")
