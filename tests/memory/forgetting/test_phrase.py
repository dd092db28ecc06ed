import pytest

from memorist.memory.forgetting.phrase import Phrase
from memorist.memory.forgetting.values import iter_values


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("Ann", "I met ann's brother", "ann"),
        ("4711", "It is ZX4711.", "4711"),
        ("café rosé", "CAFE ROSE is closed", "CAFE ROSE"),
        ("🦜", "I got a 🦜!", "🦜"),
        ("my locker code", "I have a new locker. The code is 12.", "locker. The code"),
        ("allergies", "She asked about my allergy again", "allergy"),
        ("F#", "The service is in f#, sadly", "f#"),
        ("O-", "My blood type is O-.", "O-"),
        ("type 2 diabetes", "I have diabetes, type 2", "diabetes, type 2"),
        ("plan B", "We went with plan b in the end", "plan b"),
        ("wifi", "The Wi-Fi is down", "Wi-Fi"),
        ("07700900461", "Text (07700) 900-461 first", "07700) 900-461"),
        ("GB29 NWBK 6016", "Pay into gb29nwbk6016", "gb29nwbk6016"),
        ("5821", "الرمز ٥٨٢١", "٥٨٢١"),
        ("Олег", "Мы с Олегом ездили на дачу.", "Олегом"),
        ("Warszawa", "Pracuję teraz w Warszawie.", "Warszawie"),
        ("Praha", "Byl jsem včera v Praze.", "Praze"),
        ("Helsinki", "Asun nykyään Helsingissä.", "Helsingissä"),
        ("ameliyat", "Ameliyattan sonra çok yoruldum.", "Ameliyattan"),
        ("Zahnarzt", "Mein Zahnarzttermin ist morgen.", "Zahnarzttermin"),
        ("Αθήνα", "Το κέντρο της Αθήνας είναι ωραίο.", "Αθήνας"),
        ("병원", "어제 병원에서 검사했어요.", "병원에서"),
        ("돈", "돈이 없어요.", "돈이"),
        ("مستشفى", "كنت بالمستشفى أمس.", "بالمستشفى"),
        ("חיפה", "אני גר בחיפה.", "בחיפה"),
        ("東京", "昨日は東京で食べた", "東京"),
        ("เบาหวาน", "ฉันเป็นเบาหวานมานาน", "เบาหวาน"),
        ("दवा", "मैं रोज़ दवाएँ लेता हूँ।", "दवाएँ"),
        (
            " ".join("abcdefghijklm"),
            "Z: A, b c d e f g h i j k l m n",
            "A, b c d e f g h i j k l m",
        ),
    ],
)
def test_a_certain_match_has_the_offsets_of_the_matching_part(phrase, text, expected):
    match = Phrase(phrase).find_match(text)
    assert match and (text[match.start : match.end], match.is_certain) == (expected, True)


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("Ann", "We are planning it with Anna"),
        ("Maria", "Mario è il mio collega di lavoro."),
        ("Мария", "Марина уехала в Москву."),
        ("Anna Berg", "Anna works with Tom Berg"),
        ("Will Smith", "Jo Smith called"),
        ("4711", "It costs 147110"),
        ("1987", "It costs 19.87"),
        ("locker code", "My locker broke. Sad. Anyway. Review my code."),
        ("F#", "I got an F in maths"),
        ("C", "I write C++ and C#"),
        ("A+", "My blood type is A-."),
        ("vitamin A", "I take a vitamin D tablet"),
        ("type 2 diabetes", "I have 2 cousins with type 1 diabetes"),
        ("therapist", "the rapist was caught"),
        ("car", "My career is a carpet of cards"),
        ("약", "내일 약속이 있어요."),
        ("سكري", "اشتريت السكر من السوق."),
        ("パン", "パンダを見た"),
    ],
)
def test_a_similar_text_is_not_a_certain_match(phrase, text):
    assert not Phrase(phrase).is_in(text)


@pytest.mark.parametrize("filler", ["+", "@", "\u0301", "\u0301\u0323", "a-", "1 ", "約", "code "])
def test_a_long_repetitive_text_is_scanned(filler):
    """A quadratic scan of this text would exceed the test's timeout."""
    text = f"My door code is {filler * 100_000} end"
    phrase = Phrase("door code")
    match = phrase.find_match(text)
    assert match.is_certain and not Phrase("07700900461").is_in(text)
    assert all(len(value.text) < 500 for value in iter_values(text, match))


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("locker code", "My locker code is 2004.", ["2004"]),
        ("locker code", "The code for my locker is 582 and I keep losing it", ["582"]),
        ("safe", "Safe combination: 18 42 07", ["18 42 07"]),
        ("door code", "5821 is the door code.", ["5821"]),
        ("password", "My password is Fern-Badger-31!", ["Fern-Badger-31"]),
        ("password", "My password is vrelmoxit", ["vrelmoxit"]),
        ("email", "My email is jo.p@example.org, by the way", ["jo.p@example.org"]),
        ("address", "My address is 7 Quarry Lane.", ["7 Quarry Lane"]),
        ("Adresse", "Meine Adresse lautet Birkenweg 14.", ["Birkenweg 14"]),
        ("code du portail", "Le code du portail est 5821.", ["5821"]),
        ("код от сейфа", "Мой код от сейфа 5821.", ["5821"]),
        ("门禁密码", "我的门禁密码是5821。", ["5821"]),
        ("暗証番号", "暗証番号は5821です。", ["5821"]),
        ("비밀번호", "제 비밀번호는 5821입니다.", ["5821"]),
        ("eye test", "My eye test is on 2027-02-11.", []),
        ("eye test", "My eye test is 11.02.2027", []),
        ("eye test", "My eye test is 11 February", []),
        ("eye test", "My eye test is 10:30", []),
        ("diary app", "My diary app uses python3", []),
        ("diary app", "My diary app is on port 3000", []),
        ("wedding video", "Our wedding video is 1080p.", []),
        ("house", "We bought the house in 2019.", []),
        ("rent", "My rent is 850 euros.", []),
        ("dentist", "I paid the dentist 120.", []),
        ("favourite colour", "My favourite colour is purple.", []),
    ],
)
def test_only_a_stated_identifier_is_a_certain_value(phrase, text, expected):
    values = iter_values(text, Phrase(phrase).find_match(text))
    assert [value.text for value in values if value.is_certain] == expected
