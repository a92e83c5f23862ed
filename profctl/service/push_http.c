#include "profctl/service/push_http.h"

#include <curl/curl.h>
#include <poll.h>
#include <string.h>

#include "profctl/cli.h"

#define PUSH_PATH "/push.v1.PusherService/Push"
#define TIMEOUT_SECONDS 30L
#define MAX_ANSWER_BYTES 300
#define MAX_CREDENTIALS_BYTES 16384

struct endpoint {
    struct endpoint_options options;
    CURL *curl;
    int stop_fd;
    bool exposed; /* what is sent can be read on the way */
    GString *answer;
    char problem[CURL_ERROR_SIZE];
};

static bool reject(GError **error, const char *subject, const char *problem)
{
    g_set_error(error, CLI_ERROR, EXIT_USAGE, "%s %s", subject, problem);
    return false;
}

static bool is_header_text(const char *text)
{
    while (*text && !g_ascii_iscntrl(*text))
        text++;
    return !*text;
}

/* Sets `header` to NULL if there are no credentials. */
static bool read_authorization(const struct endpoint *endpoint, char **header, GError **error)
{
    const char *path = endpoint->options.credentials_file;
    g_autofree char *contents = NULL;
    gsize size = 0;
    if (path && !g_file_get_contents(path, &contents, &size, error))
        return false;
    if (!contents)
        return true;
    bool is_text = strlen(contents) == size && size <= MAX_CREDENTIALS_BYTES;
    char *secret = g_strstrip(contents + (g_str_has_prefix(contents, "\uFEFF") ? 3 : 0));
    if (!is_text || !is_header_text(secret))
        return reject(error, path, "must be one line of UTF-8: USER:PASSWORD, or a bearer token");
    if (!*secret)
        return true;
    if (endpoint->exposed)
        return reject(error, "credentials", "are sent only over https, or to this machine");

    bool bearer = g_str_has_prefix(secret, "Bearer ");
    g_autofree char *encoded = g_base64_encode((const guchar *)secret, strlen(secret));
    *header = strchr(secret, ':') && !bearer
                  ? g_strconcat("Authorization: Basic ", encoded, NULL)
                  : g_strconcat("Authorization: ", bearer ? "" : "Bearer ", secret, NULL);
    return true;
}

static bool set_url(struct endpoint *endpoint, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(endpoint->options.url, G_URI_FLAGS_ENCODED, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";
    const char *host = uri ? g_uri_get_host(uri) : NULL;
    bool plain = strcmp(scheme, "http") == 0;
    if ((!plain && strcmp(scheme, "https") != 0) || !host || !*host)
        return reject(error, "the URL", "must look like https://pyroscope.example.com:4040");
    if (g_uri_get_userinfo(uri))
        return reject(error, "the URL",
                      "would show its credentials to every user; put them in a --credentials file");

    bool local = strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
                 (g_hostname_is_ip_address(host) && g_str_has_prefix(host, "127."));
    endpoint->exposed = plain && !local;
    if (local)
        curl_easy_setopt(endpoint->curl, CURLOPT_PROXY, "");

    const char *base = g_uri_get_path(uri);
    g_autofree char *path = g_str_has_suffix(base, PUSH_PATH)
                                ? g_strdup(base)
                                : g_build_path("/", base, PUSH_PATH, NULL);
    g_autofree char *url = g_uri_join(G_URI_FLAGS_ENCODED, scheme, NULL, host, g_uri_get_port(uri),
                                      path, g_uri_get_query(uri), NULL);
    curl_easy_setopt(endpoint->curl, CURLOPT_URL, url);
    return true;
}

static size_t keep_answer(char *bytes, size_t size, size_t count, void *data)
{
    GString *answer = data;
    g_string_append_len(answer, bytes, (gssize)MIN(size * count, MAX_ANSWER_BYTES - answer->len));
    return size * count;
}

static int check_stop(void *data, G_GNUC_UNUSED curl_off_t to_get, G_GNUC_UNUSED curl_off_t got,
                      G_GNUC_UNUSED curl_off_t to_send, G_GNUC_UNUSED curl_off_t sent)
{
    const struct endpoint *endpoint = data;
    return poll(&(struct pollfd){.fd = endpoint->stop_fd, .events = POLLIN}, 1, 0) > 0;
}

static bool check_options(struct endpoint *endpoint, GError **error)
{
    const struct endpoint_options *options = &endpoint->options;
    g_autofree char *header = NULL, *certificates = NULL;
    if (options->tenant && !is_header_text(options->tenant))
        return reject(error, "--tenant", "holds a control character");
    return set_url(endpoint, error) && read_authorization(endpoint, &header, error) &&
           (!options->ca_file || g_file_get_contents(options->ca_file, &certificates, NULL, error));
}

struct endpoint *endpoint_new(const struct endpoint_options *options, int stop_fd, GError **error)
{
    struct endpoint *endpoint = g_new0(struct endpoint, 1);
    endpoint->options = *options;
    endpoint->stop_fd = stop_fd;
    endpoint->answer = g_string_new(NULL);
    CURL *curl = endpoint->curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "profd/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, endpoint->problem);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, endpoint->answer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_stop);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, endpoint);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (options->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (!check_options(endpoint, error))
        g_clear_pointer(&endpoint, endpoint_free);
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
    curl_easy_cleanup(endpoint->curl);
    g_string_free(endpoint->answer, true);
    g_free(endpoint);
}

static CURLcode perform(struct endpoint *endpoint, const char *body, const char *authorization)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    headers = curl_slist_append(headers, "Connect-Protocol-Version: 1");
    if (authorization)
        headers = curl_slist_append(headers, authorization);
    if (endpoint->options.tenant) {
        g_autofree char *tenant = g_strconcat("X-Scope-OrgID: ", endpoint->options.tenant, NULL);
        headers = curl_slist_append(headers, tenant);
    }
    curl_easy_setopt(endpoint->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(endpoint->curl, CURLOPT_POSTFIELDS, body);
    g_string_truncate(endpoint->answer, 0);
    CURLcode code = curl_easy_perform(endpoint->curl);
    curl_easy_setopt(endpoint->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    return code;
}

enum post_result endpoint_post(struct endpoint *endpoint, const char *body, int64_t *wait_ms,
                               GError **error)
{
    *wait_ms = 0;
    g_autofree char *authorization = NULL;
    if (!read_authorization(endpoint, &authorization, error))
        return POST_LATER;
    CURLcode code = perform(endpoint, body, authorization);
    if (code != CURLE_OK) {
        g_set_error_literal(error, CLI_ERROR, EXIT_FAILED,
                            *endpoint->problem ? endpoint->problem : curl_easy_strerror(code));
        return POST_LATER;
    }

    long status = 0;
    curl_off_t seconds = 0;
    curl_easy_getinfo(endpoint->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(endpoint->curl, CURLINFO_RETRY_AFTER, &seconds);
    if (status / 100 == 2)
        return POST_ACCEPTED;
    *wait_ms = CLAMP(seconds, 0, 3600) * 1000;
    g_set_error(error, CLI_ERROR, EXIT_FAILED, "the server answered %ld %s", status,
                g_strstrip(g_strdelimit(endpoint->answer->str, "\r\n", ' ')));
    /* Wrong credentials or a wrong path will be put right, and the profile is still good then. */
    return status == 400 || status == 413 || status == 422 ? POST_REJECTED : POST_LATER;
}
