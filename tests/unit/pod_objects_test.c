#include "drivers/kubernetes/admission.h"
#include "drivers/kubernetes/objects.h"
#include "tests/unit/check.h"

static struct arena arena;
static struct settings settings;

static struct pod_request plain_request(void)
{
    struct json labels = json_object(&arena);
    json_add_text(labels, "ultari.pod", "p");
    return (struct pod_request){
        .name = "p", .labels = json_freeze(labels), .image = "app:1", .settings = &settings};
}

/* The JSON at a pointer, with ' for ", or "" if there is none. */
static const char *at(struct json object, const char *pointer)
{
    AUTO_FREE char *text = yyjson_val_write(yyjson_ptr_get(json_freeze(object), pointer), 0, NULL);
    for (char *quote = text; quote && (quote = strchr(quote, '"'));)
        *quote = '\'';
    return arena_cstr(&arena, str_from(text));
}

TEST(a_pod_has_no_privilege_and_no_token)
{
    struct pod_request request = plain_request();
    struct json pod = objects_pod(&arena, &request);
    CHECK_CONTAINS(at(pod, "/metadata"), "{'name':'p','labels':{'ultari.pod':'p'},");
    CHECK_CONTAINS(at(pod, "/metadata/annotations"), "'sidecar.istio.io/inject':'false'");
    CHECK_STR(at(pod, "/spec/securityContext"),
              "{'runAsNonRoot':true,'runAsUser':1000,'runAsGroup':1000,'fsGroup':1000,"
              "'fsGroupChangePolicy':'OnRootMismatch',"
              "'seccompProfile':{'type':'Localhost','localhostProfile':'ultari.json'}}");
    CHECK_STR(at(pod, "/spec/automountServiceAccountToken"), "false");
    CHECK_STR(at(pod, "/spec/enableServiceLinks"), "false");
    CHECK_STR(at(pod, "/spec/restartPolicy"), "'Never'");
    for (const char *const *each = TEXTS("initContainers/0", "containers/0", "containers/1"); *each;
         each++) {
        const char *security = at(pod, arena_printf(&arena, "/spec/%s/securityContext", *each));
        CHECK_CONTAINS(security, "'allowPrivilegeEscalation':false");
        CHECK_CONTAINS(security, "'capabilities':{'drop':['ALL']}");
    }
    for (const char *const *absent = TEXTS("nodeSelector", "runtimeClassName", "imagePullSecrets");
         *absent; absent++)
        CHECK_STR(at(pod, arena_printf(&arena, "/spec/%s", *absent)), "");
}

TEST(the_users_image_can_change_neither_the_executable_nor_the_volume)
{
    struct pod_request request = plain_request();
    struct json pod = objects_pod(&arena, &request);
    CHECK_STR(at(pod, "/spec/containers/0/image"), "'localhost/ultari:" ULTARI_VERSION "'");
    CHECK_STR(at(pod, "/spec/containers/1/image"), "'app:1'");
    const char *mounts = at(pod, "/spec/containers/1/volumeMounts");
    CHECK_CONTAINS(mounts, "'mountPath':'/.p/bin','readOnly':true");
    CHECK_CONTAINS(at(pod, "/spec/containers/1/command"), "['/.p/bin/ultari',");
    CHECK(!strstr(mounts, POD_VOLUME));
    CHECK_CONTAINS(at(pod, "/spec/volumes"), "{'name':'volume','emptyDir':{'sizeLimit':'10Gi'}}");
    request.claim = "c";
    CHECK_CONTAINS(at(objects_pod(&arena, &request), "/spec/volumes"),
                   "{'name':'volume','persistentVolumeClaim':{'claimName':'c'}}");
}

TEST(the_kubelet_finds_nothing_to_expand_in_an_argument)
{
    struct pod_request request = plain_request();
    request.args = TEXTS("$(HOME)", "a$$b", "");
    CHECK_STR(at(objects_pod(&arena, &request), "/spec/containers/0/args"),
              "['$$(HOME)','a$$$$b','']");
}

TEST(limits_become_resources)
{
    struct pod_request request = plain_request();
    CHECK_STR(at(objects_pod(&arena, &request), "/spec/containers/1/resources"),
              "{'requests':{'cpu':'20m','memory':'67108864'},"
              "'limits':{'cpu':'2000m','memory':'4294967296'}}");
    request.limits = (struct spec_limits){1, 1000};
    CHECK_STR(at(objects_pod(&arena, &request), "/spec/containers/1/resources"),
              "{'requests':{'cpu':'1m','memory':'1000'},'limits':{'cpu':'1m','memory':'1000'}}");
}

TEST(settings_reach_the_pod_and_the_claim)
{
    settings = (struct settings){{[SETTING_KUBERNETES_APPARMOR_PROFILE] = "mine",
                                  [SETTING_KUBERNETES_IMAGE] = "registry.test/ultari:2",
                                  [SETTING_KUBERNETES_NODE_SELECTOR] = "a.test/b = c, d=",
                                  [SETTING_KUBERNETES_PULL_SECRET] = "login",
                                  [SETTING_KUBERNETES_RUNTIME_CLASS] = "kata",
                                  [SETTING_KUBERNETES_SECCOMP_PROFILE] = "Unconfined",
                                  [SETTING_KUBERNETES_STORAGE_CLASS] = "fast",
                                  [SETTING_KUBERNETES_STORAGE_SIZE] = "1.5Gi"}};
    for (enum setting each = 0; each < SETTING_COUNT; each++)
        CHECK(objects_check_setting(each, settings_text(&settings, each), &(struct err){0}));
    struct pod_request request = plain_request();
    struct json pod = objects_pod(&arena, &request);
    CHECK_STR(at(pod, "/spec/initContainers/0/image"), "'registry.test/ultari:2'");
    CHECK_STR(at(pod, "/spec/nodeSelector"), "{'a.test/b':'c','d':''}");
    CHECK_STR(at(pod, "/spec/imagePullSecrets"), "[{'name':'login'}]");
    CHECK_STR(at(pod, "/spec/runtimeClassName"), "'kata'");
    CHECK_STR(at(pod, "/spec/securityContext/seccompProfile"), "{'type':'Unconfined'}");
    CHECK_STR(at(pod, "/spec/securityContext/appArmorProfile/localhostProfile"), "'mine'");
    CHECK_STR(at(objects_claim(&arena, "c", request.labels, &settings), "/spec"),
              "{'accessModes':['ReadWriteOnce'],'storageClassName':'fast',"
              "'resources':{'requests':{'storage':'1.5Gi'}}}");
}

TEST(the_network_policy_has_both_directions_and_no_rule)
{
    CHECK_STR(at(objects_network_policy(&arena, "p", plain_request().labels), "/spec"),
              "{'podSelector':{'matchLabels':{'ultari.pod':'p'}},"
              "'policyTypes':['Ingress','Egress']}");
}

TEST(a_setting_that_the_cluster_would_refuse_is_refused)
{
    static const struct {
        enum setting setting;
        const char *value, *remedy;
    } cases[] = {
        {SETTING_KUBERNETES_IMAGE, "two words", "cannot be"},
        {SETTING_KUBERNETES_NODE_SELECTOR, "pool", "pool=agents"},
        {SETTING_KUBERNETES_NODE_SELECTOR, "pool!=a", "pool=agents"},
        {SETTING_KUBERNETES_NODE_SELECTOR, "a/b/c=d", "pool=agents"},
        {SETTING_KUBERNETES_NODE_SELECTOR, "a=1,a=2", "twice"},
        {SETTING_KUBERNETES_RUNTIME_CLASS, "Kata", "lower-case"},
        {SETTING_KUBERNETES_PULL_SECRET, "a..b", "lower-case"},
        {SETTING_KUBERNETES_SECCOMP_PROFILE, "", "relative"},
        {SETTING_KUBERNETES_SECCOMP_PROFILE, "/etc/a.json", "relative"},
        {SETTING_KUBERNETES_SECCOMP_PROFILE, "a/../../b", "relative"},
        {SETTING_KUBERNETES_SECCOMP_PROFILE, "unconfined", "capitals"},
        {SETTING_KUBERNETES_STORAGE_SIZE, "10", "10Gi"},
        {SETTING_KUBERNETES_STORAGE_SIZE, "500m", "10Gi"},
        {SETTING_KUBERNETES_STORAGE_SIZE, "10GB", "10Gi"},
        {SETTING_KUBERNETES_STORAGE_SIZE, "0Gi", "10Gi"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct err err;
        CHECK(!objects_check_setting(cases[i].setting, cases[i].value, &err));
        CHECK_CONTAINS(err.text, setting_kinds[cases[i].setting].key);
        CHECK_CONTAINS(err.text, cases[i].remedy);
    }
}

/* A pod whose sandbox container has these fields, with ' for ". */
static bool admits(const char *fields, const char ***added, struct err *err)
{
    char *text = arena_printf(
        &arena,
        "{'spec':{'volumes':[{'name':'token','projected':{}},{'name':'roots','configMap':{}},"
        "{'name':'agent','emptyDir':{}},{'name':'node','hostPath':{}}],'containers':["
        "{'name':'sidecar','volumeMounts':[{'name':'token'}]},{'name':'sandbox',%s}]}}",
        fields);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    yyjson_val *pod;
    CHECK(json_parse(&arena, str_from(text), &pod, err));
    return admission_check(&arena, pod, added, err);
}

TEST(what_a_webhook_adds_does_not_reach_the_workload)
{
    const char **added;
    struct err err;
    struct pod_request request = plain_request();
    CHECK(admission_check(&arena, json_freeze(objects_pod(&arena, &request)), &added, &err));
    CHECK(!added[0]);
    CHECK(admits("'volumeMounts':[{'name':'roots'}],'env':[{'name':'KEY','valueFrom':{}}],"
                 "'lifecycle':{'preStop':{'sleep':{}}}",
                 &added, &err));
    CHECK_STR(added[0], "KEY");
    CHECK(!added[1]);

    static const char *const refused[][2] = {
        {"'volumeMounts':[{'name':'roots'},{'name':'token'}]", "volume 'token'"},
        {"'volumeMounts':[{'name':'agent'}]", "volume 'agent'"},
        {"'volumeMounts':[{'name':'node'}]", "volume 'node'"},
        {"'envFrom':[{'secretRef':{}}]", "envFrom"},
        {"'lifecycle':{'postStart':{'exec':{}}}", "postStart"},
        {"'readinessProbe':{'exec':{}}", "readinessProbe"},
    };
    for (size_t i = 0; i < ARRAY_LEN(refused); i++) {
        CHECK(!admits(refused[i][0], &added, &err));
        CHECK_CONTAINS(err.text, refused[i][1]);
    }
}

/* Of our bridge (0) or the workload (1). */
static const char *amounts(const struct pod_request *request, size_t container)
{
    return at(objects_pod(&arena, request),
              arena_printf(&arena, "/spec/containers/%zu/resources", container));
}

TEST(our_own_amounts_yield_to_a_limit_range_and_the_users_do_not)
{
    struct pod_request request = plain_request();
    const char *refusal = "[maximum memory usage per Container is 1Gi, but limit is 4294967296, "
                          "cpu max limit to request ratio per Container is 2, but provided";
    CHECK(!budget_hear(&request.objections, "exceeded quota: q, requested: limits.memory=4Gi"));
    CHECK(budget_hear(&request.objections, refusal));
    CHECK(!budget_hear(&request.objections, refusal));
    CHECK_STR(amounts(&request, 0), "{'requests':{'memory':'16777216'},'limits':{}}");
    CHECK_STR(amounts(&request, 1), "{'requests':{'memory':'67108864'},'limits':{}}");
    request.limits = (struct spec_limits){200, 1000};
    CHECK_STR(
        amounts(&request, 1),
        "{'requests':{'cpu':'200m','memory':'1000'},'limits':{'cpu':'200m','memory':'1000'}}");
}

TEST(a_minimum_raises_our_amounts_and_takes_no_limit_away)
{
    struct pod_request request = plain_request();
    const char *refusal = "[minimum cpu usage per Container is 100m, but request is 10m, "
                          "minimum memory usage per Container is 1G, but request is 16Mi, "
                          "minimum cpu usage per Pod is 3, but request is 30m]";
    CHECK(!budget_hear(&request.objections, "minimum cpu usage per Container is 10"));
    CHECK(budget_hear(&request.objections, refusal));
    CHECK(!budget_hear(&request.objections, refusal));
    CHECK_STR(amounts(&request, 0), "{'requests':{'cpu':'100m','memory':'1000000000'},"
                                    "'limits':{'cpu':'1000m','memory':'1000000000'}}");
    CHECK_STR(amounts(&request, 1), "{'requests':{'cpu':'3000m','memory':'1000000000'},"
                                    "'limits':{'cpu':'3000m','memory':'4294967296'}}");
    request.limits.cpu_millis = 4000;
    CHECK_CONTAINS(amounts(&request, 1), "'requests':{'cpu':'3000m'");
    request.limits.cpu_millis = 50;
    CHECK_CONTAINS(amounts(&request, 1), "'requests':{'cpu':'50m'");
    CHECK_CONTAINS(amounts(&request, 1), "'limits':{'cpu':'50m'");
}
