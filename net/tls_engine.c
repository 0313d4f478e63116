#include "net/tls_engine.h"

#include "net/stream_kind.h"
#include "net/tls.h"

enum stream_status tls_starved(struct stream *stream, enum stream_status status, bool mid_record)
{
    if (status == STREAM_AGAIN)
        return status;
    const char *cause = stream_error(stream->transport);
    if (!stream->established)
        return stream_fail(stream, "the peer hung up during the TLS handshake%s%s",
                           cause ? ": " : "", cause ? cause : "");
    if (status == STREAM_FAILED)
        return stream_fail(stream, "%s", cause);
    return mid_record ? stream_fail(stream, "the connection ended inside a TLS record")
                      : STREAM_CUT;
}

enum stream_status tls_alerted(struct stream *stream, int alert)
{
    stream->alert = (uint8_t)alert;
    bool distrust = alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_BAD_CERTIFICATE ||
                    alert == SSL_AD_CERTIFICATE_UNKNOWN;
    return stream_fail(stream, "the peer ended TLS with alert %d (%s)%s", alert,
                       SSL_alert_desc_string_long(alert),
                       distrust ? "; it does not accept our certificate, so if it pins one or "
                                  "needs one from the client, give the endpoint 'tls: skip'"
                                : "");
}

bool tls_was_refused(const struct stream *stream)
{
    return stream->alert && stream->alert != SSL_AD_INTERNAL_ERROR &&
           stream->alert != SSL_AD_BAD_RECORD_MAC;
}

bool tls_declined_protocols(const struct stream *stream)
{
    return stream->alert == SSL_AD_NO_APPLICATION_PROTOCOL;
}
