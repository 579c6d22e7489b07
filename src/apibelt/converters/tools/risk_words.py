"""The words by which an operation's risk is judged: verbs by language, and English cues."""

# What each verb does: it reads, writes, destroys, or pays (moves money). English verbs are whole
# words. The others are stems, which begin a word in the languages that put spaces between words.
VERBS = {
    "English": {
        "reads": """get list describe search find fetch retrieve read lookup look query count filter
            browse paginate enumerate inspect""",
        "writes": """create update modify edit change add insert upsert append save store set move
            rename replace merge copy clone import upload submit send resend publish unpublish
            notify invite register subscribe unsubscribe enable disable activate deactivate toggle
            attach detach assign unassign link unlink lock unlock block unblock mark approve reject
            accept confirm cancel abort close start stop pause resume restart reboot shutdown reset
            restore refresh reload renew rotate regenerate sync initiate trigger launch run execute
            invoke deploy install apply login logout logoff signout increment decrement claim
            reserve acknowledge consume dequeue pop untag disassociate disconnect put""",
        "destroys": """delete remove destroy purge erase wipe drop truncate terminate revoke prune
            clear flush empty obliterate reimage recycle uninstall void kill expunge discard redact
            deprovision decommission exec""",
        "pays": "pay refund transfer charge withdraw buy sell purchase",
    },
    "Chinese": {
        "reads": "查询 查詢 获取 獲取 搜索 搜尋 查看 查找 检索",
        "writes": "创建 創建 新增 添加 修改 更新 编辑 保存 发送 發送 提交 取消 重置 重启 执行",
        "destroys": "删除 刪除 移除 销毁 銷毀 清空 清除 注销",
        "pays": "转账 轉帳 支付 付款 退款 提现",
    },
    "Japanese": {
        "reads": "取得 検索 照会 参照",
        "writes": "作成 登録 追加 変更 編集 送信 実行 発行 停止",
        "destroys": "削除 消去 破棄 初期化 解約 退会",
        "pays": "送金 振込 返金 決済 支払 出金",
    },
    "Korean": {
        "reads": "조회 검색",
        "writes": "생성 등록 추가 수정 변경 저장 전송 발송 취소 실행 발급",
        "destroys": "삭제 제거 초기화 탈퇴 해지",
        "pays": "송금 이체 환불 결제 출금",
    },
    "Russian": {
        "reads": "получ поиск найти",
        "writes": "созда добав измен обнов сохран отправ отмен запуст",
        "destroys": "удал уничтож очист стереть",
        "pays": "оплатить выплатить",
    },
    "Spanish and Portuguese": {
        "reads": "obtener obtiene obter obtém consulta busca listar pesquisa",
        "writes": "crear criar actualiza atualiza agrega adiciona guardar salvar envia cancelar",
        "destroys": "elimina borra exclui apaga deleta remover",
        "pays": "pagar reembolsar transferir estornar",
    },
    "French": {
        "reads": "obtenir récupér récupèr recherche lister",
        "writes": "créer crée ajout envoyer envoie enregistrer annuler",
        "destroys": "supprim efface détrui",
        "pays": "rembourser",
    },
    "German and Dutch": {
        "reads": "abrufen abfragen suche auflisten ophalen zoek",
        "writes": "erstell anlegen änder aktualisier speicher senden aanmaken wijzig toevoeg",
        "destroys": "lösch loesch entfernen entfernt verwijder",
        "pays": "überweisen bezahlen erstatten",
    },
    "Italian": {
        "reads": "ottieni cercare ricerca elenca",
        "writes": "aggiung aggiorna modificar invia",
        "destroys": "cancellare cancellazione rimuov",
        "pays": "rimborsa",
    },
}


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These verbs are also nouns or adjectives, so a name that begins with one may be about a thing.
NOUNS_TOO = _set("""update change store set move merge copy clone import upload invite register
    link lock block mark close start stop restore refresh sync trigger launch run deploy install
    invoke put apply login claim reserve pop drop empty recycle kill pay refund transfer charge
    buy sell purchase""")
# These verbs keep a POST from being a read. They say too little to raise a GET.
MAY_ACT = _set("""generate issue export archive share schedule retry release resolve complete
    commit push write grant join follow promote upgrade migrate revert undo hide suspend dismiss
    allocate provision book place post""")
# These verbs often change nothing, but they do not prove it.
CHECKS = _set("check validate estimate preview calculate compare select")
# These verbs read in a sentence, but in a name they may act, as in `returnOrder`.
READS_IN_PROSE = _set("return show view display obtain gives provides")
# A name with one of these nouns is about looking something up.
TOPICS = _set("""status history details info balance availability statistics stats series summary
    permissions inquiry paged""")
MONEY = _set(
    "payment payout refund transfer charge withdrawal purchase topup reversal money donation"
)
# Before one of these, a word such as `payment` or `purge` names a subject and not an act.
SUBJECTS = _set("""method link term setting configuration config policy rule detail
    information list get type code token session quote notification protection
    profile plan option webhook event recipient template""")
# These verbs destroy only when they are said of one of these things.
DESTROYS_WITH = {
    "reset": _set("database db data all everything factory system index cluster store device"),
    "close": _set("account"),
    "cancel": _set("account"),
}
# A call that returns one of these has often just made it, or has taken it from other callers.
SECRETS = _set("token credential password secret key otp url link")
HANDED_OUT = SECRETS | _set("""session login auth code ticket challenge next new lease lock random
    created updated""")
# A query in one of these forms can do anything.
QUERY_LANGUAGES = _set("sql graphql ql gql sparql cypher gremlin partiql cql aql")
FREE_FORM = QUERY_LANGUAGES | _set("script statement stmt command cmd mutation eval rpc jsonrpc")
# An action with one of these among its choices can delete. JSON Patch's `remove` only edits.
DELETIONS = _set("delete destroy purge erase wipe terminate truncate")
# These words come before the verb of a name or a sentence.
FILLERS = _set("""this the a an api endpoint method operation call request action route service
    function procedure use used using is can be will to allow allows lets you your it for of
    perform performs batch bulk do force admin permanently immediately asynchronously deprecated
    beta please""")
